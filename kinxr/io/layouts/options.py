from kinxr.io.tables.layout import Options as Layout

__all__ = ["Layout"]
