"""Claude and Gemini, through their makers' SDKs, directly or on Vertex AI."""
