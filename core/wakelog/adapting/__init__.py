"""What every framework adapter maps onto: gates for tools, and invocations of agents."""
