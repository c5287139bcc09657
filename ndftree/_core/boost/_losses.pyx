"""Boosting's losses, as functions of the scores. doc/method.md has the equations."""

from libc.math cimport INFINITY, exp, expf, fabs, log, logf, pow
from libc.stdint cimport int64_t

from .._kernels cimport TILE, kernels

import numpy as np

# Where the hessian vanishes, a Newton step on the scale of logarithms has no bound of its own.
cdef double GREATEST_LOG_STEP = 5


cdef class Loss:
    def __init__(self):
        self.width, self.greatest_step = 1, INFINITY

    def evaluate(self, const double[::1] y, const double[:, ::1] scores):
        """Return each row's loss, and its gradients and hessians."""
        cdef float[:, :, ::1] out = np.empty((2, len(y), self.width), np.float32)
        cdef const float[::1] ones = np.ones(len(y), np.float32)
        losses = self.each(y, scores)
        self.differentiate(&y[0], &ones[0], &scores[0, 0], len(y), &out[0, 0, 0], &out[1, 0, 0])
        self.check()
        return losses, -np.asarray(out[0]), np.asarray(out[1])

    def each(self, const double[::1] y, const double[:, ::1] scores):
        """Return each row's loss."""
        cdef double[::1] losses = np.empty(len(y))
        cdef Py_ssize_t i
        if (scores.shape[0], scores.shape[1]) != (len(y), self.width) or not len(y):
            raise ValueError("The scores do not match the targets.")
        with nogil:
            for i in range(y.shape[0]):
                losses[i] = self.at(y[i], &scores[i, 0])
        return np.asarray(losses)

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        pass

    cdef double at(self, double y, const double* scores) noexcept nogil:
        pass

    cdef double total(self, const double* y, const float* weights, const double* scores, int64_t n,
                      int64_t step) noexcept nogil:
        cdef double total = 0
        cdef int64_t i = 0
        while i < n:
            total += weights[i] * self.at(y[i], scores + i * self.width)
            i += step
        return total

    cdef int check(self) except -1:
        if self.error is not None:
            raise self.error
        return 0


cdef class PythonLoss(Loss):
    """Calls `function(y, scores)` for some rows' losses, gradients and hessians."""

    cdef object function

    def __init__(self, function, width):
        self.function, self.width, self.greatest_step = function, width, GREATEST_LOG_STEP

    def each(self, y, scores):
        return self.function(np.asarray(y), np.asarray(scores))[0]

    cdef tuple _call(self, const double* y, const double* scores, int64_t n, int64_t step):
        """After an error all is flat, so that the round can end."""
        if self.error is None:
            try:
                return self.function(np.asarray(<double[:n]>y)[::step],
                                     np.asarray(<double[:n, :self.width]>scores)[::step])
            except BaseException as error:
                self.error = error
        return 0, 0, 1

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        with gil:
            _, slopes, curvatures = self._call(y, scores, n, 1)
            factors = np.asarray(<float[:n, :1]>weights)
            np.asarray(<float[:n, :self.width]>gradients)[:] = -factors * slopes
            np.asarray(<float[:n, :self.width]>hessians)[:] = factors * curvatures

    cdef double total(self, const double* y, const float* weights, const double* scores, int64_t n,
                      int64_t step) noexcept nogil:
        with gil:
            losses = self._call(y, scores, n, step)[0]
            return np.sum(np.asarray(<float[:n]>weights)[::step] * losses)


cdef class SquaredLoss(Loss):
    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        cdef int32_t i
        for i in range(n):
            gradients[i], hessians[i] = weights[i] * <float>(y[i] - scores[i]), weights[i]

    cdef double at(self, double y, const double* scores) noexcept nogil:
        return (y - scores[0]) * (y - scores[0]) / 2


cdef class PinballLoss(Loss):
    """The loss of a quantile. Its hessian is 0, so trees grow by least squares on the gradient."""

    def __init__(self, quantile):
        super().__init__()
        self.quantile = quantile

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        cdef float quantile = self.quantile
        cdef int32_t i
        for i in range(n):
            gradients[i] = weights[i] * (quantile * (y[i] > scores[i])
                                         + (quantile - 1) * (y[i] < scores[i]))
            hessians[i] = weights[i]

    cdef double at(self, double y, const double* scores) noexcept nogil:
        return (y - scores[0]) * (self.quantile - (y < scores[0]))


cdef class HuberLoss(Loss):
    """Half the squared error up to `delta`, and straight beyond.

    The hessian is 0 there. In its place is that of the parabola about the target that touches the
    loss, so that a step never overshoots.
    """

    cdef double delta

    def __init__(self, delta):
        super().__init__()
        self.delta = delta

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        cdef double delta = self.delta, weight
        cdef int32_t i
        for i in range(n):
            weight = weights[i] * delta / max(fabs(y[i] - scores[i]), delta)
            gradients[i], hessians[i] = weight * (y[i] - scores[i]), weight

    cdef double at(self, double y, const double* scores) noexcept nogil:
        cdef double size = fabs(y - scores[0]), within = min(size, self.delta)
        return within * (size - within / 2)


cdef class TweedieLoss(Loss):
    """Half the Tweedie deviance, for a power above 1 and up to 2, which is the gamma deviance.

    A score is the logarithm of the mean.
    """

    cdef double power

    def __init__(self, power):
        self.width, self.greatest_step, self.power = 1, GREATEST_LOG_STEP, power

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        cdef float above = self.power - 1, below = 2 - self.power, score, seen, expected
        cdef int32_t i
        for i in range(n):
            score = min(max(scores[i], -40), 25)
            seen, expected = y[i] * expf(-above * score), expf(below * score)
            gradients[i] = weights[i] * (seen - expected)
            hessians[i] = weights[i] * (above * seen + below * expected)

    cdef double at(self, double y, const double* scores) noexcept nogil:
        cdef double above = self.power - 1, below = 2 - self.power
        if below == 0:
            return y * exp(-scores[0]) - 1 + scores[0] - log(y)
        return (y * exp(-above * scores[0]) / above + exp(below * scores[0]) / below
                - pow(y, below) / (above * below))


cdef class PoissonLoss(Loss):
    """Half the Poisson deviance. A score is the logarithm of the mean."""

    def __init__(self):
        self.width, self.greatest_step = 1, GREATEST_LOG_STEP

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        cdef float mean
        cdef int32_t i
        for i in range(n):
            mean = expf(min(scores[i], 25))
            gradients[i], hessians[i] = weights[i] * (y[i] - mean), weights[i] * mean

    cdef double at(self, double y, const double* scores) noexcept nogil:
        return exp(scores[0]) - y + (y * (log(y) - scores[0]) if y > 0 else 0)


cdef class BinaryLogLoss(Loss):
    """The log loss of two classes. A score is the log-odds of the second."""

    def __init__(self):
        self.width, self.greatest_step = 1, GREATEST_LOG_STEP

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        cdef float misses[TILE]
        cdef int32_t start = 0, count, i
        while start < n:
            count = min(<int32_t>TILE, n - start)
            # The other class's probability keeps its digits when the row is well predicted.
            for i in range(count):
                misses[i] = (1 - 2 * y[start + i]) * scores[start + i]
            for i in range(count, TILE):
                misses[i] = 0
            kernels().soft.sigmoids(misses, TILE)
            for i in range(count):
                gradients[start + i] = weights[start + i] * misses[i] * (2 * y[start + i] - 1)
                hessians[start + i] = weights[start + i] * misses[i] * (1 - misses[i])
            start += count

    cdef double at(self, double y, const double* scores) noexcept nogil:
        cdef double against = (1 - 2 * y) * scores[0]
        return max(against, 0) + logf(1 + expf(-fabs(against)))


cdef class MultinomialLogLoss(Loss):
    """The log loss of the scores' softmax. Only the hessian's diagonal is used."""

    def __init__(self, n_classes):
        self.width, self.greatest_step = n_classes, GREATEST_LOG_STEP

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        kernels().histograms.differentiate_softmax(y, weights, scores, n, self.width, gradients,
                                                   hessians)

    cdef double at(self, double y, const double* scores) noexcept nogil:
        cdef double top = _greatest(scores, self.width)
        cdef float total = 0
        cdef int32_t k
        for k in range(self.width):
            total += expf(max(scores[k] - top, -30))
        return top + logf(total) - scores[<int64_t>y]


cdef class SoftmaxImitationLoss(MultinomialLogLoss):
    """The log loss where each class has a chance. A target is the number of a row of `chances`."""

    cdef const float[:, ::1] chances

    def __init__(self, chances):
        super().__init__(chances.shape[1])
        self.chances = np.ascontiguousarray(chances, np.float32)

    cdef void differentiate(self, const double* y, const float* weights, const double* scores,
                            int32_t n, float* gradients, float* hessians) noexcept nogil:
        cdef double first_class = 0
        cdef int32_t i, k
        for i in range(n):
            MultinomialLogLoss.differentiate(self, &first_class, weights + i, scores, 1, gradients,
                                             hessians)
            gradients[0] -= weights[i]
            for k in range(self.width):
                gradients[k] += weights[i] * self.chances[<int64_t>y[i], k]
            scores, gradients = scores + self.width, gradients + self.width
            hessians += self.width

    cdef double at(self, double y, const double* scores) noexcept nogil:
        cdef double loss = MultinomialLogLoss.at(self, 0, scores) + scores[0]
        cdef int32_t k
        for k in range(self.width):
            loss -= self.chances[<int64_t>y, k] * scores[k]
        return loss


cdef inline double _greatest(const double* values, int32_t n) noexcept nogil:
    cdef double top = values[0]
    cdef int32_t k
    for k in range(1, n):
        top = max(top, values[k])
    return top
