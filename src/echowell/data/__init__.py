"""Tables in and out: `reader.Data` is the one way in, and `answer.Answer` the one way out."""
