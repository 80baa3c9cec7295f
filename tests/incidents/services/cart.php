<?php
// A page under FPM: ?do=view|export&session=ID&ms=N. PHP locks a session's file for a request.

function open_cart($session)
{
    session_id($session);
    session_start();
}

function render_invoices($ms)
{
    usleep(1000 * $ms);
}

$start = microtime(true);
open_cart($_GET['session']);
if ($_GET['do'] == 'export') {
    echo 'started ', getmypid(), "\n";
    flush();
    render_invoices($_GET['ms']);
}
printf("%d %.6f %.6f\n", getmypid(), $start, microtime(true));
