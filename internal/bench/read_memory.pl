# Reads each writable mapping that is in use, of every other process.
my $total = 0;
opendir my $proc, "/proc" or die "/proc: $!";
for my $pid (grep { /^\d+$/ && $_ != $$ } readdir $proc) {
    open my $maps, "<", "/proc/$pid/smaps" or next;    # it has ended
    open my $memory, "<", "/proc/$pid/mem" or next;
    my ($at, $end, $writable);
    while (<$maps>) {
        ($at, $end, $writable) = (hex $1, hex $2, $3 eq "w") if /^([0-9a-f]+)-([0-9a-f]+) .(.)/;
        next unless $writable && /^Rss:\s+[1-9]/;
        sysseek $memory, $at, 0;
        while ($at < $end) {
            my $got = sysread $memory, my $bytes, $end - $at < 1 << 20 ? $end - $at : 1 << 20 or last;
            $at += $got;
            $total += $got;
        }
    }
}
print $total ? "ok\n" : "no memory could be read\n";
