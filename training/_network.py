"""A plain stack of unpadded convolutions, and how it is trained and written out."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Network(nn.Module):
    """``layers`` lists (width of the filter, stride, channels). A linear head follows them."""

    def __init__(self, layers, n_outputs):
        super().__init__()
        self.layers, inputs = layers, [1, *(channels for *_, channels in layers)]
        # Each filter is a row of a matrix, as the optimiser needs.
        self.filters = nn.ParameterList(
            torch.randn(channels, width**2 * n) / (width * n**0.5)
            for (width, _, channels), n in zip(layers, inputs, strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for channels in inputs[1:])
        self.head = nn.Linear(inputs[-1], n_outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, views):
        """(n, rows, columns, n_outputs) for a float32 array of views."""
        values = torch.from_numpy(views)[..., None].permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported()):
            for (width, stride, n), rows, norm in zip(
                self.layers, self.filters, self.norms, strict=True
            ):
                filters = rows.view(n, width, width, -1).permute(0, 3, 1, 2)
                values = functional.conv2d(values, filters, stride=stride)
                values = norm(values.contiguous(memory_format=torch.channels_last)).relu_()
        return self.head(values.permute(0, 2, 3, 1).float())

    def infer(self, views):
        self.eval()
        with torch.no_grad():
            outputs = self(views).numpy()
        self.train()
        return outputs

    def optimisers(self):
        hidden = list(self.filters)[1:]
        rest = [p for p in self.parameters() if not any(p is other for other in hidden)]
        return [
            torch.optim.Muon(hidden, 4e-3, weight_decay=0.06, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, 2e-3, weight_decay=0.01),
        ]

    def arrays(self):
        """Filters (row, column, input, output) and biases, with the normalisation folded in."""
        folded = []
        for (width, _, n), rows, norm in zip(self.layers, self.filters, self.norms, strict=True):
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            filters = (rows.T * gain).reshape(width, width, -1, n)
            folded.append((filters, norm.bias - gain * norm.running_mean))
        folded.append((self.head.weight.T[None, None], self.head.bias))
        arrays = {"strides": np.array([stride for _, stride, _ in self.layers] + [1], np.uint8)}
        for index, (filters, biases) in enumerate(folded):
            arrays[f"filters.{index}"] = np.ascontiguousarray(filters.detach().numpy(), np.float16)
            arrays[f"biases.{index}"] = biases.detach().numpy()
        return arrays
