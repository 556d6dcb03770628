"""Makes the model-labelled landmarks and embeddings of `fairface` or `fairface-wide`.

python -m training.model_labels SET_FOLDER -o FILE [--limit N] [--originals FOLDER]

MediaPipe pins old libraries, so this imports neither eigenlens nor torch. Give it an environment
of its own with mediapipe==0.10.21 (which brings NumPy and OpenCV), dlib, face_recognition_models
and setuptools<80. Images in which no mesh is found, mostly profiles, are counted and left out.

The labels of `fairface` come out as they were for the shipped weights. Those of `fairface-wide`
do not: its images are grey and reduced, and its embeddings were made from colour originals.
Without --originals, landmarks move by about a pixel and embeddings by about 0.2, where 0.6 means
another person. That option takes FairFace's 448-pixel margin-1.25 validation crops, by file name;
it has been tried only on stand-ins for them.
"""

import argparse
import sys
from pathlib import Path

import cv2
import dlib
import face_recognition_models
import mediapipe
import numpy as np

_TWINS = {  # mesh numbers on the picture's left and right
    "brow outer": (70, 300), "brow middle": (105, 334), "brow inner": (107, 336),
    "eye outer": (33, 263), "eye inner": (133, 362), "upper lid": (159, 386),
    "lower lid": (145, 374), "nose wing": (129, 358), "mouth corner": (61, 291),
    "upper lip": (39, 269), "lower lip": (181, 405), "cheek": (205, 425),
    "cheekbone": (123, 352), "face edge": (234, 454), "jaw": (172, 397),
    "chin": (149, 378), "forehead": (67, 297),
}  # fmt: skip
_POINTS = {
    **{f"left {name}": left for name, (left, _) in _TWINS.items()},
    **{f"right {name}": right for name, (_, right) in _TWINS.items()},
    "forehead": 10, "nose root": 168, "nose tip": 4, "nose base": 2,
    "upper lip": 0, "lower lip": 17, "chin": 152,
}  # fmt: skip
_KEPT = list(_POINTS.values())
_ALIGN = [263, 362, 33, 133, 2]  # the order of dlib's own five points
_TIGHT, _WIDE, _MIDDLE, _ORIGINAL = 224, 208, 336, 448  # sides in pixels
_PAD = 40  # MediaPipe misses faces that fill the picture
_OFF_CENTRE = 0.14  # of a wide image's side; a face further out is a bystander's


def read(path, *sides):
    image = cv2.imread(str(path))
    if image is None or image.shape[:2] not in [(side, side) for side in sides]:
        sys.exit(f"Expected a square image of {' or '.join(map(str, sides))} pixels at {path}.")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def enlarge(image, original):
    """Return a wide image at its original scale, and in colour if there is an original."""
    if original is None:
        return cv2.resize(image, (_MIDDLE, _MIDDLE), interpolation=cv2.INTER_CUBIC)
    cut = (_ORIGINAL - _MIDDLE) // 2
    middle = read(original, _ORIGINAL)[cut:-cut, cut:-cut].copy()
    # FairFace's training crops have the same file names as its validation crops.
    grey = cv2.resize(cv2.cvtColor(middle, cv2.COLOR_RGB2GRAY), (_WIDE, _WIDE))
    if cv2.absdiff(grey, image[..., 0]).mean() > 10:
        sys.exit(f"{original} is not the set's picture. Give the margin-1.25 validation crops.")
    return middle


def find_mesh(mesher, image, wide):
    """Return the central face's mesh as (468, 3) pixels, or None."""
    pad = 0 if wide else _PAD
    padded = cv2.copyMakeBorder(image, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
    faces = mesher.process(padded).multi_face_landmarks
    if not faces:
        return None
    meshes = np.array([[(p.x, p.y, p.z) for p in face.landmark] for face in faces])
    offsets = np.linalg.norm(meshes[:, _KEPT, :2].mean(axis=1) - 0.5, axis=1)
    if wide and offsets.min() > _OFF_CENTRE:
        return None
    return meshes[offsets.argmin()] * len(padded) - (pad, pad, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="SET_FOLDER")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument("--limit", type=int, metavar="N", help="read only the first N images")
    parser.add_argument("--originals", type=Path, metavar="FOLDER", help="for fairface-wide")
    args = parser.parse_args()
    if args.output.exists() or not args.output.parent.is_dir():
        parser.error(f"expected a new file in an existing folder, got {args.output}")
    paths = sorted(path.relative_to(args.folder).as_posix() for path in args.folder.rglob("*.jpg"))
    if not paths or (args.limit is not None and args.limit < 1):
        parser.error(f"expected .jpg files under {args.folder}, and a limit of at least 1")
    paths = paths[: args.limit]
    side = len(read(args.folder / paths[0], _TIGHT, _WIDE))
    wide = side == _WIDE
    if args.originals and not wide:
        parser.error("--originals is only for fairface-wide")

    mesher = mediapipe.solutions.face_mesh.FaceMesh(
        static_image_mode=True, max_num_faces=4 if wide else 1, min_detection_confidence=0.4
    )
    net = dlib.face_recognition_model_v1(face_recognition_models.face_recognition_model_location())
    found, landmarks, embeddings = [], [], []
    for path in paths:
        image = read(args.folder / path, side)
        if wide:
            image = enlarge(image, args.originals and args.originals / path)
        mesh = find_mesh(mesher, image, wide)
        if mesh is None:
            continue
        corners = mesh[_ALIGN].astype(np.float16).tolist()  # as stored, so that they round alike
        points = [dlib.point(round(x), round(y)) for x, y, _ in corners]
        shape = dlib.full_object_detection(dlib.rectangle(), points)  # dlib aligns by points alone
        found.append(path)
        landmarks.append(mesh[_KEPT] * side / len(image))
        embeddings.append(np.array(net.compute_face_descriptor(image, shape)))

    with args.output.open("xb") as file:
        np.savez_compressed(
            file,
            paths=np.array(found, dtype=str),
            landmarks=np.array(landmarks, np.float16).reshape(-1, len(_KEPT), 3),
            embeddings=np.array(embeddings, np.float16).reshape(-1, 128),
            landmark_names=list(_POINTS),
            mesh_indices=_KEPT,
        )
    print(f"Found a mesh in {len(found)} of {len(paths)} images.", file=sys.stderr)


if __name__ == "__main__":
    main()
