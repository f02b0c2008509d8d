export const ParametersPage = () => null;
