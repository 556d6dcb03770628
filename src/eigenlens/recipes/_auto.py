def choose_recipe(labels, read):
    return "faces", "x"
