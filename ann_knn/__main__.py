from ann_knn.cli import app

app(prog_name="ann-knn")
