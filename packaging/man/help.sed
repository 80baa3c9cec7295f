# Turns `cpulens --help` into sections of the man page.
1,/^Commands:$/{/^Commands:$/!d}
/^$/d
s/\\/\\e/g
s/-/\\-/g
s/,([^ ])/,\\:\1/g
s/^([A-Z][a-z]+):$/.SH \U\1/
s/^ {3,}/\\\&/
s/^  ([^ ]+) +/.TP\n.B \1\n/
s/^  ([^ =]+)=(.+)/.TP\n.BI \1= \2/
s/^  /.TP\n.B /
