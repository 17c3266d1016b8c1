from .datasets import Dataset as Dataset
from .datasets import Split as Split
from .datasets import image_features as image_features
from .datasets import load as load
from .tables import read_table as read_table
