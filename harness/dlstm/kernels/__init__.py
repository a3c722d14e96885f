"""The fast recurrences. Each computes what `dlstm.models.reference.recurrence` does, so read that first.

Terms:
    wiring: One recurrence spelled out, as a `dlstm.spec.wiring.Wiring`.
    step: One update of all layers. A sequence of `time` inputs takes `time + delay` steps.
    span: The rows of the weight through which a layer reads one source: x, or the h of a layer.
    hold: The number of first steps during which a layer keeps its initial state.
    drain: The number of a layer's last steps that can no longer reach an output.
    z: A layer's four gates i, f, g, o before their sigmoid or tanh, side by side: 4 * width values.
    opening: The scalar from 0 to 1 by which a gated block is multiplied. It is the sigmoid of a *logit*.
    d_name: The gradient of the loss with respect to `name`.
"""
