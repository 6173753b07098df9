"""Makes the script of a bug report, which shows a built-in case's failure with only torch and FlashInfer.

making    runs the case again while `agent/steps` writes down what it does, and tries scripts on both wheels
drafts    says which scripts are worth trying, from the shortest to the most faithful
slicing   keeps only the steps that one of them needs
writing   turns those into readable Python (with `line_breaks`)
"""
