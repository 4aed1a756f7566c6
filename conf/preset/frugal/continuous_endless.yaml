extends: frugal/continuous
