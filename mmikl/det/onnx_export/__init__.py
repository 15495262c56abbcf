"""Detectors as ONNX files that go from an image to its boxes.

MMDetection's own prediction branches on how many boxes it has found, so it cannot be traced. These modules say the same
without branches, and each export is checked against the host's.
"""

from mmikl.det.onnx_export.export import to_onnx

__all__ = ["to_onnx"]
