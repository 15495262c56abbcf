"""Unpacks Head-2023, the training set of the CL-Detection 2023 challenge, for its protocol config.

DIR holds train_stack.mha and train-gt.json as published. It gains images/ and the COCO file labels.json. This needs
SimpleITK, and enough memory for the whole stack: about 9 GB.
"""

import argparse
from pathlib import Path

from mmikl.cli.exits import reporting_errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder = parser.parse_args().folder
    from mmikl.protocols.head2023 import unpack

    labels = unpack(folder)
    print(f"{folder / 'labels.json'}: {len(labels.images)} images with {len(labels.keypoints)} landmarks.")


if __name__ == "__main__":
    with reporting_errors():
        main()
