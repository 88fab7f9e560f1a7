"""An index as a LangChain vector store. It needs the `langchain` extra."""

from ann_knn.support.extras import extra

extra("langchain_core", "langchain")

from ann_knn.langchain.store import AnnKnnVectorStore  # noqa: E402

__all__ = ["AnnKnnVectorStore"]
