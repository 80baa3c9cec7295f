# A pool of threads that share a table of seats: tickets.pl PORT.
# A request is "seat MS" or "refund MS", and its reply the times at which it began and ended.

use strict;
use warnings;
use threads;
use threads::shared;
use IO::Socket::INET;
use Time::HiRes qw(sleep time);

my %seats : shared;

sub find_seat { lock %seats; return $seats{ $_[0] } }

sub ask_the_bank { sleep $_[0] / 1000 }

sub refund {
    my ($client, $ms) = @_;
    lock %seats;
    print $client 'started ', readlink('/proc/thread-self') =~ /(\d+)$/, "\n";
    ask_the_bank($ms);
}

sub next_request {
    my $client = $_[0]->accept;
    return $client, split ' ', <$client> // '';
}

sub serve {
    while (1) {
        my ($client, $command, $ms) = next_request(@_);
        next unless $command;
        my $start = time;
        $command eq 'refund' ? refund($client, $ms) : find_seat($ms);
        printf $client "%.6f %.6f\n", $start, time;
    }
}

my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 64) or die $!;
$_->join for map { threads->create(\&serve, $listener) } 1 .. 4;
