from .messages import KinxrError as KinxrError
