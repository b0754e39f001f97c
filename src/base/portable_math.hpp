// Transcendentals from IEEE arithmetic alone, good to about 1e-15. They give the same bits with any maths library, and
// so do the tables of quantized functions that are made from them.
#pragma once

namespace dunnock::portable {

double exp(double x);
double log(double x);
double tanh(double x);
double erf(double x);
double sin(double x);
double cos(double x);

}  // namespace dunnock::portable
