from .blocks.budget import resources as resources
from .cohorts.summary import info as info
from .io.opening import convert as convert
from .io.opening import open_dataset as open_dataset
from .io.samples import with_samples as with_samples
from .io.store import save as save
from .messages import KinxrError as KinxrError
