"""What a beam may say next: tensor rules over token history, and automata over the text."""
