"""Tables, from files or data frames: what their cells mean, and the matrix that stands for them."""
