"""The other half of an RNN encoder-decoder, which pre-trains a recurrent encoder."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kinsift.openset.encoders.recurrent import RecurrentEncoder, presence


class TraceDecoder(nn.Module):
    """From the encoder's states for one window, predicts the calls that follow it.

    The encoder's attention decides the kind. With none, every step gets the last state (Cho et al. 2014). With
    Bahdanau's, a step attends before it moves; with Luong's, after, and feeds the result to the next step.
    """

    def __init__(self, encoder: RecurrentEncoder) -> None:
        super().__init__()
        tokens, hidden = encoder.tokens, encoder.rnn.hidden_size
        self.encoder = encoder
        self.cell = nn.GRUCell(tokens.embedding_dim + hidden, hidden)
        self.blend = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.Tanh())
        self.predict = nn.Linear(hidden, tokens.num_embeddings)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """The mean cross-entropy of `target`, in which 0 stands for the end of the trace."""
        attention = self.encoder.attention
        states, present = self.encoder.states(source), presence(source)
        keys = attention.keys(states)

        def attend(query: Tensor) -> Tensor:
            return (attention(query, keys, present).softmax(1)[:, None] @ states)[:, 0]

        state = context = output = states[torch.arange(len(source)), present.sum(1) - 1]
        previous = nn.functional.pad(target[:, :-1], (1, 0))
        outputs = []
        for token in self.encoder.tokens(previous).unbind(1):
            if attention.attends == "after":
                state = self.cell(torch.cat([token, output], 1), state)
                context = attend(state)
            else:
                context = attend(state) if attention.attends == "before" else context
                state = self.cell(torch.cat([token, context], 1), state)
            output = self.blend(torch.cat([state, context], 1))
            outputs.append(output)
        counted = presence(previous)  # up to the first 0 of the target
        losses = cross_entropy(self.predict(torch.stack(outputs, 1)).mT, target.long(), reduction="none")
        return (losses * counted).sum() / counted.sum()
