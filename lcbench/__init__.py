"""How much context does a deployment really use?"""
