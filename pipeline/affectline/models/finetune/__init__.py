"""`finetune`: the upper layers of a text encoder, tuned on the stored output of the frozen ones."""
