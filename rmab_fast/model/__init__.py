"""What is simulated: arms, designs and their parts, each beside its few compiled lines."""
