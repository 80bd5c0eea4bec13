"""Plain torch, one step at a time: any device, and what the CPU's back end builds on."""
