"""The forecaster's head of smoothers. No smoother is fitted to a series: every series runs through all.

It works on windows: (windows, steps) arrays whose rows end in the last column, with NaN before they begin.
"""
