"""DICOM cine loops. pydicom is imported on first use, because it takes a third of a second."""

from ._format import DicomFormat, DicomLoop

__all__ = ["DicomFormat", "DicomLoop"]
