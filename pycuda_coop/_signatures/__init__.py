"""What the compiler's output says of a kernel: its name, its parameters and their types."""
