"""The local models, and the files that they are made from and into."""

from typing import NamedTuple

# Both are XLM-RoBERTa encoders of one width. Their digests pin the weights, so no config.json is needed.
DIMENSIONS = 384
HEADS = 12
MAX_TOKENS = 512
GRAPH_FILE = "encoder.onnx"
TOKEN_TABLE_FILE = "tokens.npy"


class SourceFile(NamedTuple):
    name: str
    size: int
    sha256: str


VOCABULARY = SourceFile(
    "sentencepiece.bpe.model", 5_069_051, "cfc8146abe2a0488e9e2a0c56de7952f7c11ab059eca145a0a727afce0db2865"
)


class Model(NamedTuple):
    role: str
    repository: str
    revision: str
    weights: SourceFile
    prefix: str  # of the encoder's weights
    layers: int
    norm_epsilon: float
    # Raise its last number whenever the conversion changes, or existing installations keep their old build.
    build_name: str
    folder_variable: str
    meanwhile: str  # what works without it
    to_wait: str  # what a program that ends before the download should do

    @property
    def files(self) -> tuple[SourceFile, SourceFile]:
        return VOCABULARY, self.weights


EMBEDDER = Model(
    role="embedding model",
    repository="ibm-granite/granite-embedding-107m-multilingual",
    revision="d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
    weights=SourceFile(
        "model.safetensors", 214_000_232, "ae6f20cc5dc433041118c900b652d87532e1335dade78c37765f0b94d1161283"
    ),
    prefix="",
    layers=6,
    norm_epsilon=1e-12,
    build_name="granite-107m-d6cffd33-2",
    folder_variable="ATOM_MEMORY_MODEL",
    meanwhile="search works by words only",
    to_wait="run `atom-memory index` or call `update_index()`, which also embeds what was written meanwhile",
)
RERANKER = Model(
    role="reranking model",
    repository="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    revision="1427fd652930e4ba29e8149678df786c240d8825",
    weights=SourceFile(
        "model.safetensors", 470_592_698, "5daeca2481a76b5976a2bdc32f0a78532b6716da4f8cd3ff59460ef8d2f359b4"
    ),
    prefix="roberta.",
    layers=12,
    norm_epsilon=1e-5,
    build_name="mmarco-minilm-1427fd65-1",
    folder_variable="ATOM_MEMORY_RERANKER_MODEL",
    meanwhile="results keep their first order",
    to_wait="run `atom-memory index --rerank` or call `LocalReranker().prepare()`",
)
MODELS = {model.build_name: model for model in (EMBEDDER, RERANKER)}
