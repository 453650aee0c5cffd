"""What a dataset calls its classes, where it says."""

from raycert.data.class_map import read_class_map
from raycert.data.examples import Examples
from raycert.sweep.dataset import Dataset

_OF_NAMED_SETS = {
    "cifar10": "airplane,automobile,bird,cat,deer,dog,frog,horse,ship,truck",
    "fashion_mnist": "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot",
}


def class_names(spec: Dataset, examples: Examples) -> dict[int, str]:
    if class_map := read_class_map(spec.class_map):
        return class_map.names
    if spec.name in _OF_NAMED_SETS:
        return dict(enumerate(_OF_NAMED_SETS[spec.name].split(",")))
    return dict(enumerate(examples.storage.class_names))
