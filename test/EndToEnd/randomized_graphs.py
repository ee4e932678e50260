"""Draws a small graph. Each op is written as IR, and computed in PyTorch for every row."""

from dataclasses import dataclass

import torch
from torch.nn import functional

VOCABULARY = 23
_EPSILON = 0.01
# Multiples of 16 and of 64 take other paths through the kernels.
_WIDTHS = (8, 5, 12, 24, 48, 64)
_FUNCTIONS = {
    "silu": functional.silu,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "sigmoid": torch.sigmoid,
    "neg": torch.neg,
    "sin": torch.sin,
    "erf": torch.erf,
}
_BINARY = {"add": torch.add, "sub": torch.sub, "mul": torch.mul}


@dataclass(frozen=True)
class Value:
    name: str
    # With all rows' tokens end to end, if it has a token dim.
    tensor: torch.Tensor
    has_tokens: bool

    @property
    def width(self):
        return self.tensor.shape[-1]

    @property
    def type(self):
        sizes = ["?", *self.tensor.shape[1:]] if self.has_tokens else self.tensor.shape
        return f"tensor<{''.join(f'{size}x' for size in sizes)}f32>"


class Graph:
    """Its `text` is the IR, and its `loss` the mean that PyTorch computes from `parameters`."""

    def __init__(self, draw, rows):
        self.parameters = {}
        self._draw, self._rows, self._place = draw, rows, "input"
        self._declarations, self._lines = [], []
        self._keys_and_values = {}
        self._generator = torch.Generator().manual_seed(0)

        self._table = self._parameter(VOCABULARY, draw("width", *_WIDTHS), scale=1, trainable=True)
        ids = torch.tensor([id_ for row in rows for id_ in row.input_ids])
        syntax = f'embedding {self._table.name}, %tokens {{module = "embed"}}'
        self._values = [self._emit(syntax, [self._table, "tensor<?xi32>"], self._table.tensor[ids])]
        steps = (
            *(self._product, self._unary, self._binary, self._norm, self._norm_of_primitives),
            *(self._cut_and_join, self._attention, self._attention, self._feed_forward),
            *(self._select, self._softmax, self._convolution, self._linear_attention),
        )
        for index in range(12):
            self._place = f"op{index}"
            if kind := draw(self._place, *range(len(steps) + 1), plain=0.2):
                self._values.append(steps[kind - 1](self._values[-1]))
        self._place = "head"
        self.loss = self._head(self._values[-1])

    @property
    def text(self):
        indices = ", ".join(f"%{name}: tensor<?xi32>" for name in ("tokens", "positions", "labels"))
        return "\n".join(
            [
                f"module attributes {{graft.vocabulary = {VOCABULARY} : i64, graft.objective =",
                f"    #graft.objective<[tokens, positions, labels] per {self._normalizer}>}} {{",
                *self._declarations,
                f"func.func @forward({indices}, %rows: !graft.rows) -> tensor<f32> {{",
                *self._lines,
                f"return {self._result} : tensor<f32>",
                "}}",
            ]
        )

    def _choose(self, what, *options, **settings):
        return self._draw(f"{self._place} {what}", *options, **settings)

    def _emit(self, syntax, operands, tensor):
        """An operand that is no value stands as its type."""
        values = [it for it in operands if isinstance(it, Value)]
        takes_tokens = len(values) < len(operands) or any(it.has_tokens for it in values)
        result = Value(f"%v{len(self._lines)}", tensor, takes_tokens and tensor.dim() > 0)
        types = ", ".join(getattr(it, "type", it) for it in operands)
        self._lines.append(f"{result.name} = graft.{syntax} : ({types}) -> {result.type}")
        return result

    def _apply(self, op, function, *operands, attributes=""):
        syntax = f"{op} {', '.join(it.name for it in operands)} {attributes}"
        return self._emit(syntax, operands, function(*(it.tensor for it in operands)))

    def _constant(self, number):
        result = Value(f"%v{len(self._lines)}", torch.tensor(number), has_tokens=False)
        self._lines.append(f"{result.name} = graft.constant dense<{number}> : {result.type}")
        return result

    def _parameter(self, *shape, scale, trainable=None):
        """Sometimes one that is in use already."""
        number = len(self._lines)
        alike = [name for name, it in self.parameters.items() if it.shape == shape]
        if alike and self._choose(f"shares {shape}", False, True, plain=0.7):
            name = alike[-1]
        else:
            name = f"p{number}.weight"
            trainable = trainable or self._choose(f"trains {shape}", True, False)
            tensor = scale * torch.randn(shape, generator=self._generator)
            self.parameters[name] = tensor.requires_grad_(trainable)
            type_ = Value(name, tensor, has_tokens=False).type
            self._declarations.append(
                f"graft.parameter {'trainable' * trainable} @{name} : {type_}"
            )
        result = Value(f"%v{number}", self.parameters[name], has_tokens=False)
        self._lines.append(f"{result.name} = graft.read @{name} : {result.type}")
        return result

    def _linear(self, x, width, weight=None):
        module = f'{{module = "m{len(self._lines)}"}}'
        if weight is None and self._choose(f"conv1d {width}", False, True, plain=0.6):
            weight = self._parameter(x.width, width, scale=x.width**-0.5)
            return self._apply("matmul", torch.matmul, x, weight, attributes=module)
        weight = weight or self._parameter(width, x.width, scale=x.width**-0.5)
        if not self._choose(f"bias {width}", False, True, plain=0.4):
            return self._apply("linear", functional.linear, x, weight, attributes=module)
        bias = self._parameter(width, scale=0.3)
        result = functional.linear(x.tensor, weight.tensor, bias.tensor)
        syntax = f"linear {x.name}, {weight.name} bias {bias.name} {module}"
        return self._emit(syntax, [x, weight, bias], result)

    def _reshape(self, x, *shape):
        return self._apply("reshape", lambda it: it.reshape(len(it), *shape), x)

    def _earlier(self, width):
        """One that skips some ops, or the same again."""
        alike = [it for it in reversed(self._values) if it.width == width]
        return alike[self._choose("skips", 0, 1, 2) % len(alike)]

    def _product(self, x):
        return self._linear(x, self._choose("width", *_WIDTHS))

    def _unary(self, x):
        if self._choose("clamps", False, True, plain=0.8):
            return self._apply(
                "clamp", lambda it: it.clamp(max=0.8125), x, attributes="{upper = 0.8125}"
            )
        name = self._choose("function", *_FUNCTIONS)
        return self._apply(f"unary {name}", _FUNCTIONS[name], x)

    def _binary(self, x):
        name, kind = self._choose("op", *_BINARY), self._choose("with", "value", "vector", "number")
        if kind == "value":
            other = self._apply("unary tanh", torch.tanh, self._earlier(x.width))
        else:
            other = self._parameter(x.width, scale=1) if kind == "vector" else self._constant(0.75)
        return self._apply(name, _BINARY[name], *(x, other)[:: self._choose("order", 1, -1)])

    def _select(self, x):
        """The branches meet where the condition is 0, so that rounding cannot make a jump."""
        is_vector = self._choose("vector", False, True)
        factor = self._parameter(x.width, scale=1) if is_vector else self._earlier(x.width)
        other = self._apply("mul", torch.mul, x, self._apply("unary tanh", torch.tanh, factor))
        branches = (x, other)[:: self._choose("order", 1, -1)]
        return self._apply("select", lambda c, a, b: torch.where(c > 0, a, b), x, *branches)

    def _softmax(self, x):
        """Of a linear's features, which tensor parallelism would like to divide."""
        groups = self._choose("groups", 2, 1, 3)
        grouped = self._reshape(self._linear(self._norm(x), 8 * groups), groups, 8)
        weights = self._apply("softmax", lambda it: it.softmax(-1), grouped)
        if dim := self._choose("max", 0, 1, 2):
            largest = self._apply("max", lambda it: it.amax(dim, keepdim=True), grouped)
            weights = self._apply("mul", torch.mul, weights, largest)
        return self._residual(x, self._reshape(weights, 8 * groups))

    def _norm(self, x):
        name = self._choose("norm", "rms_norm", "layer_norm")
        weight = self._parameter(x.width, scale=1)
        result = getattr(functional, name)(x.tensor, [x.width], weight.tensor, eps=_EPSILON)
        syntax = f"{name} {x.name} weight {weight.name} {{epsilon = {_EPSILON}}}"
        return self._emit(syntax, [x, weight], result)

    def _norm_of_primitives(self, x):
        squares = self._apply("pow", torch.square, x, attributes="{exponent = 2.0}")
        mean = self._apply("mean", lambda it: it.mean(-1, keepdim=True), squares)
        shifted = self._apply("add", torch.add, mean, self._constant(_EPSILON))
        return self._apply("mul", torch.mul, x, self._apply("unary rsqrt", torch.rsqrt, shifted))

    def _cut_and_join(self, x):
        start = self._choose("start", 1, x.width // 2)
        attributes = f"{{dim = 1, start = {start}}}"
        part = self._apply("slice", lambda it: it[:, start:], x, attributes=attributes)
        other = self._linear(self._earlier(x.width), start)
        return self._apply(
            "concat", lambda *all: torch.cat(all, 1), part, other, attributes="{dim = 1}"
        )

    def _positions(self):
        return torch.cat([torch.arange(len(row.input_ids)) for row in self._rows]).float()

    def _rope(self, x):
        start, pairs = self._choose("rotated", (0, 2), (0, 1), (2, 1), (1, 1))
        is_interleaved = self._choose("interleaved", False, True)
        frequencies = self._constant([0.75, 0.125][:pairs])
        angles = (self._positions()[:, None] * frequencies.tensor)[:, None]
        members = torch.arange(start, start + 2 * pairs)
        first, second = members.view(pairs, 2).T if is_interleaved else members.view(2, pairs)
        a, b, turned = x.tensor[..., first], x.tensor[..., second], x.tensor.clone()
        turned[..., first] = a * angles.cos() - b * angles.sin()
        turned[..., second] = b * angles.cos() + a * angles.sin()
        name, table = f"%v{len(self._lines)}", f"tensor<?x{pairs}xf32>"
        self._lines.append(
            f"{name}:2 = graft.rotary_table %positions, {frequencies.name} {{scale = 1.0}} : "
            f"(tensor<?xi32>, {frequencies.type}) -> ({table}, {table})"
        )
        syntax = f"rope {'interleaved' * is_interleaved} {x.name}, {name}#0, {name}#1"
        return self._emit(f"{syntax} {{start = {start}}}", [x, table, table], turned)

    def _attention(self, x):
        heads, groups = self._choose("heads", (2, 2), (4, 2), (3, 1))
        # Large scores would make the softmax magnify rounding beyond the tolerances.
        is_normed = x.tensor.abs().max() > 8 or self._choose("normed", False, True)
        source = self._norm(x) if is_normed else x

        def project(count, size):
            return self._reshape(self._linear(source, size * count), count, size)

        query = project(heads, 4)
        if groups not in self._keys_and_values or self._choose("own keys", True, False):
            size = self._choose("value size", 4, 3, 8, plain=0.5)
            self._keys_and_values[groups] = project(groups, 4), project(groups, size)
        key, value = self._keys_and_values[groups]
        if self._choose("rotates", False, True):
            query, key = self._rope(query), self._rope(key)
        extras = {}
        if self._choose("alibi", False, True, plain=0.7):
            slopes = self._constant([0.5**head for head in range(1, heads + 1)])
            extras["bias"] = self._apply("mul", torch.mul, self._reshape(self._places(), 1), slopes)
        if self._choose("sinks", False, True, plain=0.7):
            extras["sinks"] = self._parameter(heads, scale=1)
        chunk = self._choose("chunk", None, 3, plain=0.7)

        mixed = self._attend(query, key, value, chunk, **extras)
        result = Value(f"%v{len(self._lines)}", mixed, True)
        uses = "".join(f" {name} {it.name}" for name, it in extras.items())
        types = "".join(f", {it.type}" for it in extras.values())
        self._lines.append(
            f"{result.name}, {result.name}_lse = graft.attention {query.name}, {key.name}, "
            f"{value.name}, %rows{uses} {{scale = 0.5{f', chunk = {chunk}' if chunk else ''}}} : "
            f"({query.type}, {key.type}, {value.type}, !graft.rows{types}) -> "
            f"({result.type}, tensor<?x{heads}xf32>)"
        )
        return self._residual(x, self._reshape(result, heads * value.width))

    def _places(self):
        return self._emit("cast %positions", ["tensor<?xi32>"], self._positions())

    def _attend(self, query, key, value, chunk, bias=None, sinks=None):
        heads, positions = query.tensor.shape[1], self._positions()
        keys, values = (
            it.tensor.repeat_interleave(heads // it.tensor.shape[1], 1) for it in (key, value)
        )
        scores = 0.5 * torch.einsum("thd,shd->ths", query.tensor, keys)
        if bias:
            scores = scores + bias.tensor.T
        pieces = ((positions % chunk if chunk else positions) == 0).cumsum(0)
        is_visible = (pieces[:, None] == pieces).tril()
        scores = scores.masked_fill(~is_visible[:, None], -torch.inf)
        if sinks:
            scores = torch.cat([scores, sinks.tensor.expand(len(scores), heads)[..., None]], -1)
        return torch.einsum("ths,shd->thd", scores.softmax(-1)[..., : len(values)], values)

    def _by_row(self, function, *values):
        lengths = [len(row.input_ids) for row in self._rows]
        rows = zip(*(it.tensor.split(lengths) for it in values), strict=True)
        return torch.cat([function(*row) for row in rows])

    def _convolution(self, x):
        taps, dilation = self._choose("taps", (4, 1), (3, 2), (1, 1))
        weight, bias = self._parameter(x.width, taps, scale=0.5), self._parameter(x.width, scale=1)

        def convolve(row):
            padded = functional.pad(row.T, ((taps - 1) * dilation, 0))
            return functional.conv1d(
                padded, weight.tensor[:, None], bias.tensor, dilation=dilation, groups=x.width
            ).T

        syntax = f"causal_conv {x.name}, {weight.name}, %rows bias {bias.name}"
        operands = [x, weight, "!graft.rows", bias]
        return self._emit(
            f"{syntax} {{dilation = {dilation}}}", operands, self._by_row(convolve, x)
        )

    def _linear_attention(self, x):
        heads, groups = self._choose("heads", (2, 2), (4, 2), (3, 1))
        is_delta, source = self._choose("delta", False, True), self._norm(x)

        def bounded(name, width):
            return self._apply(f"unary {name}", _FUNCTIONS[name], self._linear(source, width))

        # The delta rule is stable for keys of up to unit length.
        keys = self._apply("mul", torch.mul, bounded("tanh", 4 * groups), self._constant(0.5))
        inputs = [
            self._reshape(self._linear(source, 4 * groups), groups, 4),
            self._reshape(keys, groups, 4),
            self._reshape(self._linear(source, 3 * heads), heads, 3),
            self._apply("unary neg", torch.neg, bounded("sigmoid", heads)),
            bounded("sigmoid", heads),
        ]

        def scan(*row):
            state, results = torch.zeros(heads, 4, 3), []
            for query, key, value, decay, beta in zip(*row, strict=True):
                query, key = (it.repeat_interleave(heads // groups, 0) for it in (query, key))
                state = state * decay.exp()[:, None, None]
                error = value - is_delta * torch.einsum("hkv,hk->hv", state, key)
                state = state + torch.einsum("h,hk,hv->hkv", beta, key, error)
                results.append(torch.einsum("hkv,hk->hv", state, query))
            return torch.stack(results)

        syntax = (
            f"linear_attention {'delta' * is_delta} {', '.join(it.name for it in inputs)}, %rows"
        )
        mixed = self._emit(syntax, [*inputs, "!graft.rows"], self._by_row(scan, *inputs))
        return self._residual(x, self._reshape(mixed, 3 * heads))

    def _feed_forward(self, x):
        inner = self._choose("inner", 16, 21, x.width)
        wide = self._unary(self._linear(x, inner))
        if self._choose("gated", False, True):
            wide = self._apply("mul", torch.mul, wide, self._linear(x, inner))
        return self._residual(x, wide)

    def _residual(self, x, branch):
        return self._apply("add", torch.add, self._earlier(x.width), self._linear(branch, x.width))

    def _head(self, x):
        is_tied = x.width == self._table.width and self._choose("tied", False, True)
        logits = self._linear(self._norm(x), VOCABULARY, self._table if is_tied else None)
        if self._choose("scaled", False, True, plain=0.4):
            logits = self._apply("mul", torch.mul, logits, self._constant(0.5))
        if self._choose("capped", False, True, plain=0.4):
            logits = self._apply("unary tanh", torch.tanh, logits)
        labels = torch.tensor([it for row in self._rows for it in (*row.labels[1:], -100)])
        losses = functional.cross_entropy(logits.tensor, labels, reduction="none")
        counts = {
            "supervised_tokens": (labels >= 0).sum(),
            "tokens": len(labels),
            "sequences": len(self._rows),
        }
        self._normalizer = self._choose("normalizer", *counts, plain=0.5)
        total = self._objective(logits, losses)
        self._lines.append(f'graft.metric "total" {total.name} per sequences : {total.type}')
        self.metrics = {"total": total.tensor.item() / len(self._rows)}
        self._result = total.name
        self.count = int(counts[self._normalizer])
        return total.tensor / self.count

    def _objective(self, logits, losses):
        """A front end's sum, a sum with weights that are known beforehand, or one without."""
        kind = self._choose("objective", "summed", "weighted", "curved", plain=0.3)
        loss = f"cross_entropy {logits.name}, %labels"
        if kind == "summed":
            return self._emit(loss, [logits, "tensor<?xi32>"], losses.sum())
        if kind == "weighted":
            places = self._places()
            # With both signs, the sum could cancel to little but its rounding errors.
            weights = self._apply("unary sqrt", torch.sqrt, places)
            count = 2
            if self._choose("stepwise", False, True):
                weights, count = self._apply("unary floor", torch.floor, weights), 3
            # Ahead of the head, as a column of the data would be.
            self._lines = self._lines[-count:] + self._lines[:-count]
        terms = self._emit(loss, [logits, "tensor<?xi32>"], losses)
        if kind == "weighted":
            terms = self._apply("mul", torch.mul, terms, weights)
        else:
            terms = self._apply("unary silu", functional.silu, terms)
        return self._apply("sum", torch.sum, terms)
