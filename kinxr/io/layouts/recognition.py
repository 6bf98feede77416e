from kinxr.io.tables.detection import FORMATS as LAYOUTS
from kinxr.io.tables.detection import open_table as read_layout

__all__ = ["LAYOUTS", "read_layout"]
