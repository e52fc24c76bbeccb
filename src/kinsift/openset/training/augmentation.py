"""Turning, mirroring, shifting and bending batches of images. Shapes stay fixed, so a CUDA graph can replay it."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def augmented(images: Tensor, turns: Tensor, mirrored: Tensor, shift: int = 0, bend: float = 0.0) -> Tensor:
    """Mirror some images, then give each its number of quarter turns. One that is not square is stretched to fit.

    Each is also moved at random by up to `shift` pixels, and each entry of its linear map by up to `bend`.
    """
    height, width = images.shape[2:]
    cosine, sine = (turns * (torch.pi / 2)).cos().round(), (turns * (torch.pi / 2)).sin().round()
    sign = 1 - 2 * mirrored.to(cosine.dtype)
    maps = torch.stack([sign * cosine, -sign * sine, sine, cosine], 1).view(-1, 1, 1, 2, 2)
    if bend:
        maps = maps + torch.empty_like(maps).uniform_(-bend, bend)
    across, down = ((2 * torch.arange(size, device=images.device) + 1) / size - 1 for size in (width, height))
    along_rows = maps[..., 0] * across[:, None]
    if shift:
        x, y = torch.randint(-shift, shift + 1, (2, len(images), 1, 1), device=images.device)
        along_rows = along_rows + torch.stack([x * (2 / width), y * (2 / height)], 3)
    grid = along_rows + maps[..., 1] * down[:, None, None]
    moved = grid_sample(images, grid, "bilinear" if bend else "nearest", "reflection", align_corners=False)
    return moved.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
