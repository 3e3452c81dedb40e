# Holds random memory, an open file and a deleted one, and answers each request
# in the file "request" with a file that describes all three.
use strict;

open(my $random, '<:raw', '/dev/urandom') or die $!;
sub noise { read($random, my $bytes, $_[0]) == $_[0] or die $!; $bytes }
sub contents { sysseek($_[0], 0, 0); sysread($_[0], my $text, 4096); $text }

my $mib = 1 << 20;
my $memory = noise(6 * $mib);
my $changes = 0;
open(my $kept, '+>', 'kept') or die $!;
open(my $deleted, '+>', 'deleted') or die $!;
unlink('deleted') or die $!;

while (1) {
    my $request;
    select(undef, undef, undef, 0.02) until open($request, '<', 'request');
    my ($reply, $word) = split(' ', <$request>);
    unlink('request') or die $!;
    if ($word ne 'report') {
        # Zeros over older data must not be taken for memory that was never used.
        substr($memory, $changes++ % 5 * $mib, $mib + 4096, "\0" x $mib . noise(4096));
        syswrite($_, "$word,") or die $! for $kept, $deleted;
    }
    open(my $out, '>', 'reply') or die $!;
    syswrite($out, 'kept=' . contents($kept) . ' deleted=' . contents($deleted) . ' ');
    open(my $sum, '|-', 'md5sum >>reply') or die $!;
    print $sum $memory;
    close($sum) or die $?;
    rename('reply', $reply) or die $!;
}
