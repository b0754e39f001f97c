// Dunnock's C++ API.
#pragma once

#include "dunnock/error.hpp"
#include "dunnock/info.hpp"
#include "dunnock/session.hpp"
#include "dunnock/tensor.hpp"
