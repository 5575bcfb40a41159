"""Hide and mask rules, held to in every statement."""
