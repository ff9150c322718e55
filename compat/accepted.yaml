# Findings that break nothing, though the check cannot tell: a CEL rule that became wider, say.
#
# - finding: the line that the check prints, without the release's version
#   why: the reason that no user of a recorded release can notice
[]
