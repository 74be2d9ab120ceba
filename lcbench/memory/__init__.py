"""The conversation benchmark's material: scenarios, histories, and the fact store."""
