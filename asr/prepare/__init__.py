"""From long recordings and their texts to a corpus of clips."""
