"""Images, audio, video, histograms and tables as the values of a row.

A value copies and checks its data when it is made, and is encoded only by a process that writes it.
"""
