"""The engine on the CPU: sequences advance together, one in each SIMD lane."""
