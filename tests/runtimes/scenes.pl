# scenes.pl SCENE: Perl with known stacks. Each scene prints when it is ready, and never ends.

package Shop;

$| = 1;

sub ready { print "ready\n" }

sub spin {
    my $left = shift // 50_000;
    while ($left > 0) { $left-- }    # @spin
}

sub nap {
    select undef, undef, undef, 0.005;    # @nap
}

package Shop::Shelf;

sub TIESCALAR { bless { work => $_[1] }, $_[0] }

sub FETCH {
    my ($self) = @_;
    $self->{work}->();    # @fetch
    return 1;
}

sub count {
    my ($class, $work) = @_;
    my $total = 0;
    tie my $units, $class, $work;
    Shop::ready();
    while (1) {
        for (1 .. 100) {
            eval { $total += $units; 1 } or die;    # @count
        }
    }
}

package Shop;

# Perl calls C, which calls Perl.
sub computing {
    Shop::Shelf->count(\&spin);    # @computing
}

sub waiting {
    Shop::Shelf->count(\&nap);    # @waiting
}

sub tiny {
    my ($item) = @_; return $item + 1;    # @tiny
}

sub by_value {
    $a <=> $b;    # @by_value
}

# Much of the time goes on entering and leaving subs and the eval loop.
sub calls {
    my @items = map { $_ * 7919 % 10_007 } 1 .. 10_000;
    ready();
    while (1) {
        my @sorted = sort by_value @items; tiny($_) for (@items) x 5;    # @calls
    }
}

sub descend {
    my ($depth) = @_;
    return $depth ? descend($depth - 1) : spin();
}

sub compare { spin(); return 0 }

{
    use utf8;
    sub größe  { spin() }
    sub λόγος { spin() }
    sub foreign { größe(); λόγος() }
}

sub Shop::Basket::DESTROY { spin() }

# Perl keeps this one without a glob.
package main { sub plain { Shop::spin() } }

sub kinds {
    my $anonymous = sub { spin() };
    my sub lexical { spin() }
    local $SIG{USR1} = \&compare;
    local @INC = (sub { \"Shop::spin(); 1;" });
    ready();
    while (1) {
        descend(700);
        foreign();
        $anonymous->();
        lexical();
        main::plain();
        eval 'spin(); 1' or die;
        require Generated;
        delete $INC{'Generated.pm'};
        my @sorted = sort { compare() || $a <=> $b } 1, 2;
        bless [], 'Shop::Basket';
    }
}

sub left  { spin(1e12) }
sub right { spin(1e12) }

# In a child that a thread has forked, PL_curinterp is still the first thread's interpreter.
sub forked { fork ? wait : spin(1e12) }

sub parallel {
    require threads;
    my @threads = map { threads->create($_) } \&left, \&right, \&forked;
    ready();
    $threads[0]->join;
}

sub take_lock { lock $_[0] }

sub look_for_work { $_[0]->dequeue }

# For each line of input, a thread holds a lock that this one then needs.
sub locks {
    require threads;
    require threads::shared;
    require Thread::Queue;
    my ($orders, $held) = map { Thread::Queue->new } 1, 2;
    my $ledger = threads::shared::shared_clone({});
    threads->create(sub {
        while (look_for_work($orders)) {
            lock $ledger;
            $held->enqueue(1);
            select undef, undef, undef, 0.4;
        }
    });
    ready();
    while (<STDIN>) {
        $orders->enqueue(1);
        $held->dequeue;
        take_lock($ledger);
    }
}

# Its children take turns at accept() through the lock of a file.
sub prefork {
    my ($port, $lock_file) = @_;
    require Net::Server::PreForkSimple;
    @Shop::Server::ISA = 'Net::Server::PreForkSimple';
    *Shop::Server::process_request = sub { print "served\n" };
    open my $out, '>&', STDOUT or die;    # The server closes its own.
    *Shop::Server::pre_loop_hook = sub { syswrite $out, "ready\n" };
    @ARGV = ();
    Shop::Server->run(
        host => '127.0.0.1', port => $port, max_servers => 3, log_level => 0,
        serialize => 'flock', lock_file => $lock_file,
    );
}

my $scene = shift;
Shop->can($scene)->(@ARGV);    # @main
