"""Splits one node: draws inputs, chooses a topology, trains, and partitions the samples."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .._kernels cimport TILE
from .._random cimport random_bits, random_uniform
from .._rule cimport NETWORK, THRESHOLD, THRESHOLD_MISSING_LEFT, decide, route, routing_scratch_size
from ..threads._scheduler cimport part_start
from ._criterion cimport Summary
from ._node cimport attach
from ._settings cimport AUTO, MLP, MLPC, THRESHOLD_ONLY
from ._threshold cimport best_threshold

import numpy as np

from .._kernels import aligned_floats
from ._criterion import SAMPLE

CUT = np.dtype([("cost", np.float32), ("bin", np.int32), ("missing_left", np.int32)])

cdef int32_t TILES_PER_PART = 8

# A subset with less has missed the few huge targets that the node should set apart.
cdef double LEAST_IMPURITY_SHARE = 0.25
cdef int32_t LEAST_SAMPLES_TO_RETRY = 64
cdef int32_t LEAST_SAMPLES_FOR_HIDDEN = 64
# Hidden layers overfit readily, so their weights are never cheap, even where a perceptron's are.
cdef double LEAST_HIDDEN_PRICE = 0.25
# A network is trained only if the cost to beat is this many times the price of all its weights.
cdef double PERCEPTRON_MARGIN = 0.3, HIDDEN_MARGIN = 3
# After k losses in a row above a node, a network is tried there with the chance p / (p + k).
cdef double PERCEPTRON_PATIENCE = 2, HIDDEN_PATIENCE = 0.5
# In nats: the gain that the best cut of a useless input seldom reaches, plus 1 for each parameter.
cdef double CHANCE_GAIN = 2


cdef class Splitter:
    def __init__(self, Settings settings, FeatureSource source, Criterion criterion,
                 directions, Scheduler scheduler):
        self.settings = settings
        self.source = source
        self.scheduler = scheduler
        self.criterion = criterion.spawn(0)
        self.batch = NodeBatch(source, criterion, settings.max_features, directions)
        self.network = Network(settings, scheduler)
        self.cuts = np.empty(settings.max_features, CUT)
        self.scratch = aligned_floats(0)

    cdef int split(self, LinkedNode* node, const TreeSettings* tree) except -1 nogil:
        self.is_whole = (node.summary.n_samples <= self.settings.max_node_samples
                         and self.batch.take_whole(node.samples, node.summary.n_samples))
        if self.is_whole:
            return self._split_by(self.batch.criterion, node, tree)
        self.criterion.reset(node.samples, node.summary.n_samples)
        return self._split_by(self.criterion, node, tree)

    cdef int _split_by(self, Criterion criterion, LinkedNode* node,
                       const TreeSettings* tree) except -1 nogil:
        cdef int32_t n = node.summary.n_samples, limit = self.settings.max_node_samples
        cdef uint64_t random = node.seed
        cdef Split split
        self.node, self.losses = node, node.losses
        node.summary.impurity = criterion.total.impurity  # more exact than the parent's
        if criterion.is_pure:
            return 0
        self._reserve(n)

        cdef bint found = self._search(node, tree, limit, &random, &split)
        cdef int64_t size = LEAST_SAMPLES_TO_RETRY
        # With no threshold to fall back on, one unlucky network must not end a large node.
        while not found and tree.price < 0 and size <= n:
            found = self._search(node, tree, limit, &random, &split)
            size *= 2
        # A subset can miss the few samples that differ, or misjudge the smallest leaf.
        if not found and n > limit:
            found = self._search(node, tree, n, &random, &split)
        if not found:
            return 0
        if node.summary.impurity - (split.left.impurity + split.right.impurity) < tree.min_gain:
            return 0

        attach(node, &self.rule, &self.network.influence[0], self.best_groups, self.n_best_groups)
        self._partition(node)
        node.children[0].losses = node.children[1].losses = self.losses
        node.children[0].samples = node.samples
        node.children[0].summary = split.left
        node.children[0].seed = random_bits(&random)
        node.children[1].samples = node.samples + split.left.n_samples
        node.children[1].summary = split.right
        node.children[1].seed = random_bits(&random)
        return 1

    cdef int _reserve(self, int32_t n) except -1 nogil:
        if n > self.capacity:
            with gil:
                self.goes_left = np.empty(n, np.uint8)
                self.by_network = np.empty(n, np.uint8)
                self.spare_samples = np.empty(n, SAMPLE)
                self.capacity = n
        return 0

    cdef int _search(self, LinkedNode* node, const TreeSettings* tree, int32_t limit,
                     uint64_t* random, Split* split) except -1 nogil:
        """Find `rule` on about `limit` samples, and apply it to all. Returns whether it fits."""
        if not self.is_whole:
            self._select(limit, random)
        self._draw(node, random)
        if self.batch.n_inputs == 0:
            return 0

        cdef double share = <double>self.batch.view.n_samples / node.summary.n_samples
        cdef Limits limits = Limits(
            max(1.0, share * self.settings.min_samples_leaf),
            tree.min_leaf_weight * (self.batch.criterion.total.weight / node.summary.weight),
        )
        cdef bint has_networks = self.settings.topology != THRESHOLD_ONLY, found = False
        cdef bint has_thresholds = tree.price >= 0 or not has_networks
        if has_thresholds or self.settings.max_inherited > 0:
            found = self._try_threshold(limits, split) and has_thresholds
        if has_networks:
            found |= self._try_network(limits, split.cost if found else INFINITY,
                                       max(tree.price, 0), random, split)
        if not found:
            return 0
        if self.batch.view.n_samples < node.summary.n_samples:
            self._route_node()
        if not self.is_whole:
            split[0] = self.criterion.evaluate(&self.goes_left[0])
        return fits(split[0], self.settings.min_samples_leaf, tree.min_leaf_weight)

    cdef int _select(self, int32_t limit, uint64_t* random) except -1 nogil:
        """Draw a subset of the node, and a larger one while it lacks most of the impurity."""
        cdef Summary whole = self.criterion.total, part
        while True:
            self.batch.select(self.criterion, limit, random)
            part = self.batch.criterion.total
            if (limit >= whole.n_samples or part.impurity / part.weight
                    >= LEAST_IMPURITY_SHARE * whole.impurity / whole.weight):
                return 0
            limit = min(4 * <int64_t>limit, whole.n_samples)

    cdef int _draw(self, LinkedNode* node, uint64_t* random) except -1 nogil:
        """Keep the draw that splits best under random weights and step activations (section 4)."""
        cdef const int32_t* inherited = NULL if node.parent == NULL else node.parent.best_groups
        cdef int32_t n_inherited = 0 if node.parent == NULL else node.parent.n_best_groups
        cdef uint64_t seed, best_seed = random_bits(random), state
        cdef double cost, best_cost = INFINITY
        cdef int32_t m = self.settings.max_features
        if self.settings.n_draws > 1 and self.settings.topology != THRESHOLD_ONLY:
            for _ in range(self.settings.n_draws):
                if self.scheduler.monitor.should_stop():
                    break
                state = seed = random_bits(random)
                self.batch.draw_inputs(m, inherited, n_inherited, &state)
                if self.batch.n_inputs == 0:
                    return 0
                self.network.prepare(self.batch)
                self.network.start(self.batch, self._choose_shape(random), False, random)
                self.network.steepen()
                self.network.route(self.batch, &self.by_network[0])
                cost = self.batch.criterion.evaluate(&self.by_network[0]).cost
                if cost < best_cost:
                    best_cost, best_seed = cost, seed
        self.batch.draw_inputs(m, inherited, n_inherited, &best_seed)
        return 0

    cdef Shape _choose_shape(self, uint64_t* random) noexcept nogil:
        cdef int32_t n_inputs = self.batch.n_inputs, depth
        cdef double share
        cdef Shape shape
        shape.n_layers = 1
        shape.widths[0] = n_inputs
        if self.settings.topology == AUTO:
            if self.batch.view.n_samples >= LEAST_SAMPLES_FOR_HIDDEN:
                shape.n_layers = 2
                shape.widths[1] = self.settings.n_hidden
        elif self.batch.criterion.variety > 1.0 / 3:
            if self.settings.topology == MLP:
                shape.n_layers = 2
            elif self.settings.topology == MLPC:
                shape.n_layers = 4 if self.batch.criterion.variety > 2.0 / 3 else 3
            for depth in range(1, shape.n_layers):
                share = 0.4 + 0.8 * random_uniform(random)
                shape.widths[depth] = max(<int32_t>(n_inputs * share + 0.5), 1)
        shape.widths[shape.n_layers] = 1
        return shape

    cdef int _try_threshold(self, Limits limits, Split* split) noexcept nogil:
        """Make the best one-input split the rule, if there is one."""
        self.threshold = best_threshold(self.batch, self.batch.as_block(&self.batch.block[0]),
                                        &self.batch.ranges[0], limits, &self.cuts[0])
        self._rank_inputs()
        if self.threshold.input < 0:
            return 0
        self.threshold_input = self.batch.inputs[self.threshold.input]
        self._take_threshold(self.threshold.missing_left)
        decide(&self.rule, &self.batch.block[self.threshold.input * self.batch.stride],
               self.batch.stride, self.batch.view.n_samples, NULL, &self.goes_left[0])
        split[0] = self.batch.criterion.evaluate(&self.goes_left[0])
        return 1

    cdef void _take_threshold(self, bint missing_left) noexcept nogil:
        self.rule.kind = THRESHOLD_MISSING_LEFT if missing_left else THRESHOLD
        self.rule.shape.n_layers = 0
        self.rule.shape.widths[0] = 1
        self.rule.inputs = &self.threshold_input
        self.rule.weights = &self.threshold.value

    cdef int _try_network(self, Limits limits, double cost_to_beat, double price,
                          uint64_t* random, Split* split) except -1 nogil:
        """Train a network, and make it the rule if it is worth the price of its weights."""
        # A network that read a monotonic feature could not promise its direction.
        self.batch.drop_constrained_inputs()
        cdef double at_stake = min(cost_to_beat, self.batch.criterion.likely_gain)
        cdef int32_t n_inputs = self.batch.n_inputs
        if n_inputs == 0 or at_stake <= PERCEPTRON_MARGIN * price * n_inputs + 1e-9:
            return 0
        cdef Shape shape = self._choose_shape(random)
        cdef double cost
        if self.settings.topology == AUTO:
            cost = self._train_better_of_two(shape, limits, cost_to_beat, price, random)
        else:
            self.network.prepare(self.batch)
            cost = self._train(shape, self.settings.n_steps, limits, price, random)
        if not (cost < cost_to_beat and self.network.finish(self.batch)):
            return 0

        cdef Rule rule = Rule(NETWORK, self.network.shape, &self.batch.inputs[0],
                              &self.network.weights[0])
        cdef int32_t n = self.batch.view.n_samples
        # Again on the raw inputs, since rounding may differ and prediction will read those.
        self._reserve_scratch(&rule.shape, 1)
        decide(&rule, &self.batch.block[0], self.batch.stride, n, &self.scratch[0],
               &self.by_network[0])
        cdef Split by_network = self.batch.criterion.evaluate(&self.by_network[0])
        if not fits(by_network, limits.n_samples, limits.weight):
            return 0
        self.rule = rule
        split[0] = by_network
        memcpy(&self.goes_left[0], &self.by_network[0], n)
        return 1

    cdef bint _is_due(self, int32_t n_losses, double patience, uint64_t* random) noexcept nogil:
        return (not self.settings.is_thrifty or n_losses == 0
                or random_uniform(random) * (patience + n_losses) < patience)

    cdef double _train_better_of_two(self, Shape shape, Limits limits, double cost_to_beat,
                                     double price, uint64_t* random) except -1 nogil:
        """Train a perceptron, and then `shape` if it has a hidden layer that could pay."""
        cdef int32_t n_steps = self.settings.n_steps, n_first = n_steps - n_steps // 2
        cdef Shape perceptron = shape
        cdef double cost, hidden_cost
        perceptron.n_layers = perceptron.widths[1] = 1
        if cost_to_beat < INFINITY and not self._is_due(self.losses.perceptron, PERCEPTRON_PATIENCE,
                                                        random):
            return INFINITY
        self.network.prepare(self.batch)
        if self.settings.is_thrifty and self.settings.cuts_logit and self.settings.start_from_means:
            # Its least-squares start must already match the threshold.
            cost = INFINITY
            if self._train(perceptron, 0, limits, 0, random) < cost_to_beat:
                cost = self._train_on(n_first, limits, price)
        else:
            cost = self._train(perceptron, n_first, limits, price, random)
        self.losses.perceptron = 0 if cost < cost_to_beat else self.losses.perceptron + 1
        if price > 0:
            price = max(price, LEAST_HIDDEN_PRICE)
        cost_to_beat = min(cost, cost_to_beat)
        if (shape.n_layers == 1 or min(cost_to_beat, self.batch.criterion.likely_gain)
                <= HIDDEN_MARGIN * price * shape.widths[0] * shape.widths[1]
                or not self._is_due(self.losses.hidden, HIDDEN_PATIENCE, random)):
            return cost
        self.network.remember()
        # Many hidden layers lose. Those that do not gain half their price in a short trial stop.
        hidden_cost = self._train(shape, n_steps // 4, limits, price / 2, random)
        if price == 0 or hidden_cost < cost_to_beat:
            hidden_cost = self._train_on(n_steps - n_steps // 4, limits, price)
        else:
            hidden_cost = INFINITY
        self.losses.hidden += 1
        if hidden_cost < cost_to_beat:
            self.losses = Losses(0, 0)
        if cost <= hidden_cost:
            self.network.recall()
        return min(cost, hidden_cost)

    cdef double _train(self, Shape shape, int32_t n_steps, Limits limits, double price,
                       uint64_t* random) except -1 nogil:
        self.network.start(self.batch, shape, self.settings.start_from_means, random)
        return self._train_on(n_steps, limits, price)

    cdef double _train_on(self, int32_t n_steps, Limits limits, double price) except -1 nogil:
        """Return the cost of the trained network's split plus the price of its weights."""
        cdef int64_t n_weights = self.network.train(self.batch, n_steps)
        if self.settings.cuts_logit:
            self.network.cut_logit(self.batch, limits)
        self.network.route(self.batch, &self.by_network[0])
        cdef Split split = self.batch.criterion.evaluate(&self.by_network[0])
        if not fits(split, limits.n_samples, limits.weight):
            return INFINITY
        return max(split.cost, 0) + price * n_weights

    cdef void _rank_inputs(self) noexcept nogil:
        """Pass on the inputs whose own best cuts stand out from chance. Spoils `cuts`."""
        cdef int32_t size = self.source.group_size, j, best, group
        cdef double bar = (self.batch.criterion.cost - CHANCE_GAIN
                           - self.batch.criterion.n_parameters)
        self.n_best_groups = 0
        while self.n_best_groups < self.settings.max_inherited:
            best = 0
            for j in range(self.batch.n_inputs):
                if self.cuts[j].cost < self.cuts[best].cost:
                    best = j
            if not self.cuts[best].cost < bar:
                return
            group = self.batch.inputs[best] // size
            self.best_groups[self.n_best_groups] = group
            self.n_best_groups += 1
            for j in range(max(best - size + 1, 0), min(best + size, self.batch.n_inputs)):
                if self.batch.inputs[j] // size == group:
                    self.cuts[j].cost = INFINITY

    cdef int _reserve_scratch(self, const Shape* shape, int32_t n_parts) except -1 nogil:
        if self.scratch.shape[0] < n_parts * routing_scratch_size(shape):
            with gil:
                self.scratch = aligned_floats(n_parts * routing_scratch_size(shape))
        return 0

    cdef int _route_node(self) except -1 nogil:
        cdef int32_t n_tiles = self.node.summary.n_samples // TILE
        cdef int32_t n_parts = self.scheduler.count_parts(n_tiles // TILES_PER_PART)
        self._reserve_scratch(&self.rule.shape, n_parts)
        self.scheduler.share(_route_part, <void*>self, n_parts)
        return 0

    cdef void _route_part(self, int32_t part, int32_t n_parts) noexcept nogil:
        cdef const Sample* samples = self.node.samples
        cdef float* scratch = &self.scratch[part * routing_scratch_size(&self.rule.shape)]
        cdef int32_t rows[TILE]
        cdef int32_t start = part_start(self.node.summary.n_samples, part, n_parts), n, i
        cdef int32_t end = part_start(self.node.summary.n_samples, part + 1, n_parts)
        while start < end:
            n = min(<int32_t>TILE, end - start)
            for i in range(n):
                rows[i] = samples[start + i].row
            route(&self.rule, self.source, rows, n, scratch, &self.goes_left[start])
            start += n

    cdef void _partition(self, LinkedNode* node) noexcept nogil:
        """Put the samples that go left first. It is stable, so each stratum stays one run."""
        cdef Sample* samples = node.samples
        cdef Sample* right = &self.spare_samples[0]
        cdef const uint8_t* goes_left = &self.goes_left[0]
        cdef int32_t n = node.summary.n_samples, n_left = 0, i
        cdef Sample sample
        for i in range(n):
            sample = samples[i]
            samples[n_left] = right[i - n_left] = sample
            n_left += goes_left[i]
        memcpy(samples + n_left, right, (n - n_left) * sizeof(Sample))


cdef void _route_part(void* splitter, int32_t part, int32_t n_parts) noexcept nogil:
    (<Splitter>splitter)._route_part(part, n_parts)
