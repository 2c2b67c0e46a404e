"""The Cityscapes classes (Cordts et al., 2016), each with the closest ADE20K class."""

# By label id. The ids below 5 are void.
CLASSES = {
    5: ("6f4a00", "box"), 6: ("510051", "earth"), 7: ("804080", "road"), 8: ("f423e8", "sidewalk"),
    9: ("faaaa0", "road"), 10: ("e6968c", "road"), 11: ("464646", "building"), 12: ("66669c", "wall"),
    13: ("be9999", "fence"), 14: ("b4a5b4", "railing"), 15: ("966464", "bridge"), 16: ("96785a", "wall"),
    17: ("999999", "pole"), 18: ("999999", "pole"), 19: ("faaa1e", "traffic light"), 20: ("dcdc00", "signboard"),
    21: ("6b8e23", "tree"), 22: ("98fb98", "grass"), 23: ("4682b4", "sky"), 24: ("dc143c", "person"),
    25: ("ff0000", "person"), 26: ("00008e", "car"), 27: ("000046", "truck"), 28: ("003c64", "bus"),
    29: ("00005a", "van"), 30: ("00006e", "truck"), 31: ("005064", "bus"), 32: ("0000e6", "minibike"),
    33: ("770b20", "bicycle"),
}  # fmt: skip
TRAINED = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)  # label ids, by train id
