// Dunnock's C++ API.
#pragma once

#include "dunnock/builder.hpp"
#include "dunnock/error.hpp"
#include "dunnock/extend.hpp"
#include "dunnock/file.hpp"
#include "dunnock/gemm.hpp"
#include "dunnock/info.hpp"
#include "dunnock/limits.hpp"
#include "dunnock/report.hpp"
#include "dunnock/session.hpp"
#include "dunnock/spelling.hpp"
#include "dunnock/tensor.hpp"
