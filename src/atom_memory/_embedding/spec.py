"""Which model the default embedder runs, and the files that it is made from and into."""

from typing import NamedTuple

REPOSITORY = "ibm-granite/granite-embedding-107m-multilingual"
REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"

# The digests below pin the weights, so the architecture needs no config.json.
DIMENSIONS = 384
LAYERS = 6
HEADS = 12
MAX_TOKENS = 512
NORM_EPSILON = 1e-12


class SourceFile(NamedTuple):
    name: str
    size: int
    sha256: str


WEIGHTS = SourceFile(
    "model.safetensors", 214_000_232, "ae6f20cc5dc433041118c900b652d87532e1335dade78c37765f0b94d1161283"
)
VOCABULARY = SourceFile(
    "sentencepiece.bpe.model", 5_069_051, "cfc8146abe2a0488e9e2a0c56de7952f7c11ab059eca145a0a727afce0db2865"
)
SOURCE_FILES = (VOCABULARY, WEIGHTS)

# Raise the last number whenever the conversion changes, or existing installations keep their old build.
BUILD_NAME = f"granite-107m-{REVISION[:8]}-2"
GRAPH_FILE = "encoder.onnx"
TOKEN_TABLE_FILE = "tokens.npy"
