#![no_main]

convict_fuzz::target!(Calls);
