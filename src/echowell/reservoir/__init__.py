"""Drawing a reservoir's fixed weights. `reservoir.Reservoir` is the public class."""
