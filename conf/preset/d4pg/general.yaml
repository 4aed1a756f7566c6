extends: sac/general
