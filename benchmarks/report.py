SETS = {
    "fashion-mnist": "Fashion-MNIST",
    "wordnet": "WordNet",
    "mnist": "MNIST",
    "banking77": "Banking77",
}
